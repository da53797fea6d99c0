#pragma once

/* Marks what the shared library exports; every other symbol is hidden. */
#define TINFER_API __attribute__((visibility("default")))
