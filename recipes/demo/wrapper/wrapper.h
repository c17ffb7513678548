/* Presents the kernels as operations on a series of numbers. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const double *values;
    size_t length;
} series;

double series_dot(series a, series b);
double series_variation(series s);
double series_smooth(series s, double rate);
double series_polynomial(series coefficients, double at);
uint32_t series_checksum(series s);
