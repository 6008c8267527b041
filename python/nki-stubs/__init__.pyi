# Lets an editor complete `import nki`. Python itself never loads these files.
from hadal.nki import *  # noqa: F403
