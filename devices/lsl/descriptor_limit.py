"""The operating system's limit on open file descriptors, which bounds the number of LSL inlets."""

import sys
from contextlib import suppress

DESCRIPTORS_PER_STREAM = 11
RESERVED_DESCRIPTORS = 56  # ZeroMQ sockets, the LSL resolver, the recording and standard streams
_OUTPUT_DESCRIPTORS = 4096  # headroom for subscribers and LSL outlets
_MACOS_OPEN_MAX = 10_240


def raise_descriptor_limit(stream_count: int) -> int | None:
    """Raise the soft `RLIMIT_NOFILE` to fit `stream_count` inlets, as far as the hard limit allows.

    Returns the resulting soft limit, or None if there is none.
    """
    if sys.platform == "win32":
        return None
    import resource

    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft_limit == resource.RLIM_INFINITY:
        return None
    required = DESCRIPTORS_PER_STREAM * stream_count + _OUTPUT_DESCRIPTORS
    if hard_limit != resource.RLIM_INFINITY:
        required = min(required, hard_limit)
    # macOS reports an infinite hard limit, but may reject a soft limit above OPEN_MAX.
    for limit in (min(required, _MACOS_OPEN_MAX), required):
        if limit > soft_limit:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard_limit))
                soft_limit = limit
    return soft_limit
