from hadal.nki.dtype import *  # noqa: F403
