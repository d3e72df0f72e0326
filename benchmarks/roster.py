"""Who can take part, and where the code that runs each of them is."""

from typing import Literal, NamedTuple


class Contender(NamedTuple):
    package: str  # the contender is missing where this is not installed
    adapter: str  # a module in benchmarks.contenders
    interpreter: Literal["python", "peer-python", "R"] = "python"

    @property
    def is_peer(self) -> bool:
        return self.package != "jaxreg"


CONTENDERS = {
    "jaxreg": Contender("jaxreg", "jaxreg_estimators"),
    "jaxreg-untraced": Contender("jaxreg", "jaxreg_untraced"),
    "jaxreg-jit": Contender("jaxreg", "jaxreg_jit"),
    "jaxreg-grad": Contender("jaxreg", "jaxreg_grad"),
    "scikit-learn": Contender("sklearn", "scikit_learn"),
    "glmnet": Contender("glmnet", "glmnet", "R"),
    "adelie": Contender("adelie", "adelie", "peer-python"),
    "celer": Contender("celer", "celer", "peer-python"),
    "skglm": Contender("skglm", "skglm", "peer-python"),
    "glum": Contender("glum", "glum", "peer-python"),
    "scikit-survival": Contender("sksurv", "scikit_survival", "peer-python"),
    "himalaya": Contender("himalaya", "himalaya"),
}
