# A variable that both arms assign becomes a parameter of the block where they meet.
# RUN: adsil-opt %s:f | filecheck %s
def f(x):
    if x > 0:  # noqa: SIM108
        y = x * x
    else:
        y = -x
    return y


# CHECK:      cond_br
# CHECK:      %y = mul %x, %x loc(5:13)
# CHECK:      neg %x loc(7:13)
# CHECK:      ([[Y:%y\.[0-9]+]]: f64)
# CHECK-NEXT: debug_value [[Y]], "y"
