// Macros for lldb's expressions and conditions. The C library's `abs` would take an int.
#define not !
#define and &&
#define or ||
#define abs(x) ((x) < 0.0 ? -(x) : (x))
#define fabs(x) abs(x)
#define isnan(x) ((x) * 1.0 != (x))
#define isfinite(x) ((x) * 0.0 == 0.0)
#define isinf(x) (!isfinite(x) && !isnan(x))
