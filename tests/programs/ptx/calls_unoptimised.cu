// flags: -G
#include "calls.h"
