from hadal.nki.language import *  # noqa: F403
