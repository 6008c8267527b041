from hadal.nki.collectives import *  # noqa: F403
