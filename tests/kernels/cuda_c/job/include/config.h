#ifndef CONFIG_H
#define CONFIG_H
#define TILE 32
#ifdef _MSC_VER_THAT_NOBODY_HAS
#include "only_on_windows.h"
#endif
#endif
