#include "kernels.h"

double kernel_dot(const double *x, const double *y, size_t n) {
    double even = 0, odd = 0;
    for (size_t i = 0; i + 1 < n; i += 2) {
        even += x[i] * y[i];
        odd += x[i + 1] * y[i + 1];
    }
    return even + odd;
}

double kernel_variation(const double *x, size_t n) {
    double total = 0;
    for (size_t i = 1; i < n; i++) {
        double step = x[i] - x[i - 1];
        total += step < 0 ? -step : step;
    }
    return total;
}

double kernel_smooth(const double *x, size_t n, double rate) {
    double level = 0;
    for (size_t i = 0; i < n; i++)
        level = (1 - rate) * level + rate * x[i];
    return level;
}

double kernel_polynomial(const double *c, size_t n, double at) {
    double value = 0;
    for (size_t i = 0; i < n; i++)
        value = value * at + c[i];
    return value;
}

uint32_t kernel_checksum(const unsigned char *bytes, size_t n) {
    uint32_t hash = 2166136261u;
    for (size_t i = 0; i < n; i++)
        hash = (hash ^ bytes[i]) * 16777619u;
    return hash;
}
