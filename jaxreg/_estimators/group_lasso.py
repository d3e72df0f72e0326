"""The group lasso."""


class GroupLasso: ...


class GroupLassoCV: ...
