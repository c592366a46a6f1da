"""Functions of a float `x` and an int `n`, to compile and compare with Python itself.

Every public function of these modules is a case.
"""

import inspect

from support.python_cases import classes, containers, control, functions, iterators, numbers

CASES = [
    function
    for module in (control, numbers, containers, functions, iterators, classes)
    for name, function in vars(module).items()
    if inspect.isfunction(function) and function.__module__ == module.__name__ and name[0] != "_"
]
