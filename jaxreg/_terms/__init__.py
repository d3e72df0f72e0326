"""The data term of an objective as the path sees it: quadratic, or smooth."""
