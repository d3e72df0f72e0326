"""One module per contender, imported only inside that contender's own process.

Each has ``settings(problem)``, which returns the calls to time by name. The setting that suits
long fits comes first. An empty result means that the library cannot solve this problem.
"""
