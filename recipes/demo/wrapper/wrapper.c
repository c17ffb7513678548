#include "wrapper.h"

#include "kernels.h"

double series_dot(series a, series b) {
    return kernel_dot(a.values, b.values, a.length < b.length ? a.length : b.length);
}

double series_variation(series s) {
    return kernel_variation(s.values, s.length);
}

double series_smooth(series s, double rate) {
    return kernel_smooth(s.values, s.length, rate);
}

double series_polynomial(series coefficients, double at) {
    return kernel_polynomial(coefficients.values, coefficients.length, at);
}

uint32_t series_checksum(series s) {
    return kernel_checksum((const unsigned char *)s.values, s.length * sizeof(double));
}
