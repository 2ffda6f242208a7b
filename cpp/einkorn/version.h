#pragma once

// The interface of libeinkorn stays the same while the first two numbers do.
#define EINKORN_VERSION_STRING "0.2.0"
