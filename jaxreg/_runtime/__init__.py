"""Arrays, devices, threads, meshes and progress. Nothing here knows a model."""
