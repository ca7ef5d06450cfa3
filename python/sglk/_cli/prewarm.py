import time
from argparse import Namespace
from contextlib import closing

from sglk._cli.output import Report, tell
from sglk._cli.progress import Progress
from sglk._core.architectures import choose_targets
from sglk._core.filling import fill_cache, wanted_entries
from sglk._core.inventory import searched_folders
from sglk._core.prewarm import Prewarmed


def run(options: Namespace) -> Report:
    start = time.monotonic()
    targets = choose_targets(options.arch)
    wanted = wanted_entries(targets, options.families)
    try:
        with closing(Progress()) as progress:
            result = Prewarmed(targets, *fill_cache(wanted, options.cache_dir, options.jobs, progress.show))
    except KeyboardInterrupt:
        tell("what was compiled is kept; run the command again to resume")
        raise
    seconds = round(time.monotonic() - start, 2)
    folders = searched_folders(options.cache_dir)
    return Report(
        {**result._asdict(), "cache_dirs": folders, "seconds": seconds},
        [
            f"{', '.join(targets)}: {result.compiled} compiled and {result.already_cached} already cached "
            f"in {', '.join(map(str, folders))} ({seconds:.1f} s)"
        ],
    )
