// flags: -G
// levels: ptx
#include "calls.h"
