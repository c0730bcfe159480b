/* Preloaded, this makes every file system behave like exFAT: no hard links, symbolic links or name exchange. */
#include <errno.h>

#define REFUSE(name, code) int name() { errno = code; return -1; }

REFUSE(link, EPERM)
REFUSE(linkat, EPERM)
REFUSE(symlink, EPERM)
REFUSE(symlinkat, EPERM)
REFUSE(renameat2, EINVAL)
