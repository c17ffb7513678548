/* The host's public functions. Each reaches a kernel through the wrapper. */
#include "wrapper.h"

double host_dot(const double *x, const double *y, size_t n) {
    return series_dot((series){x, n}, (series){y, n});
}

double host_variation(const double *x, size_t n) {
    return series_variation((series){x, n});
}

double host_smooth(const double *x, size_t n, double rate) {
    return series_smooth((series){x, n}, rate);
}

double host_polynomial(const double *coefficients, size_t n, double at) {
    return series_polynomial((series){coefficients, n}, at);
}

uint32_t host_checksum(const double *x, size_t n) {
    return series_checksum((series){x, n});
}
