// Stands in for the header that torch generates only once its build has started, if at all.
#pragma once
#define CK_ENABLE_INT8
#define CK_ENABLE_FP8
#define CK_ENABLE_BF8
#define CK_ENABLE_FP16
#define CK_ENABLE_BF16
#define CK_ENABLE_FP32
#define CK_ENABLE_FP64
#define CK_USE_XDL
#define CK_USE_WMMA
