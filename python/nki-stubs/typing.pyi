from hadal.nki.typing import *  # noqa: F403
