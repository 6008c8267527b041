from hadal.nki.isa import *  # noqa: F403
