"""`followspot pack`: training data in one file."""

from pathlib import Path
from typing import Annotated

from followspot.cli.common import DataDirectories, create_output_option, open_video
from followspot.io.paths import check_writable
from followspot.progress import print_status, show_progress


def pack_data(
    data: DataDirectories, output: Annotated[Path, create_output_option("The file to write.")]
) -> None:
    """Pack training data and ImageNet weights into one small file, to train elsewhere."""
    from followspot.trackers.training.corpus import read_corpus
    from followspot.trackers.training.pack import write_pack

    check_writable(output)
    with show_progress("Packing"):
        write_pack(read_corpus(data, open_video), output)
    print_status(f"Wrote {output}")
