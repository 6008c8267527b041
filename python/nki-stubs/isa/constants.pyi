from hadal.nki.isa.constants import *  # noqa: F403
