# What cannot be compiled is an error at its line and column, with the source and a caret.
# RUN: not adsil-opt %s:f 2>&1 | filecheck %s
def f(x):
    x = x * x
    return eval("x")


# CHECK:      refusal.py:5:12: error: {{.*}}eval
# CHECK-NEXT: return eval("x")
# CHECK-NEXT: ^
