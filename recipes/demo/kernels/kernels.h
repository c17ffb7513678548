#pragma once
#include <stddef.h>
#include <stdint.h>

#define KERNELS_VERSION "1.0"

double kernel_dot(const double *x, const double *y, size_t n);
double kernel_variation(const double *x, size_t n);
double kernel_smooth(const double *x, size_t n, double rate);
double kernel_polynomial(const double *c, size_t n, double at);
uint32_t kernel_checksum(const unsigned char *bytes, size_t n);
