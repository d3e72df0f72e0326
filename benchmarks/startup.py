"""The script whose whole life the startup suite times: import a library, then fit `LassoCV`.

It takes the module's name and a number of shapes, reads [X y] from stdin, and prints the last fit.
"""

import json
import sys
import warnings
from importlib import import_module
from io import BytesIO

import numpy as np


def main(module: str, n_shapes: int) -> None:
    library = import_module(module)
    if module == "jaxreg":
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "The best alpha")  # Each workload fixes its grid.
    data = np.load(BytesIO(sys.stdin.buffer.read()))
    X, y = data[:, :-1], data[:, -1]
    # Growing corners of X, ending with all of it so that the last fit can be checked.
    for share in np.linspace(1, 0.1, n_shapes)[::-1]:
        n_rows, n_features = (round(share * size) for size in X.shape)
        model = library.LassoCV().fit(X[:n_rows, :n_features], y[:n_rows])
    print(json.dumps([model.coef_.tolist(), float(model.intercept_), float(model.alpha_)]))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
