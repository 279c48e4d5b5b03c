"""How well and how fast `knowledge` searches, on real questions: those of the Python and Debian FAQs.

Each answer becomes a document without its question, which is then asked. The search was tuned on the
English Debian FAQ and the even Chinese questions; the rows printed here use neither.

    apt-get install python3.11-doc debian-faq-zh-cn
    python -m bench.knowledge
"""

import itertools
import re
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import click
import orjson

from headwaiter.text.library import Library
from headwaiter.text.passages import split_passages

PASSAGES = 10_000
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def read_faq(pages: list[Path]) -> dict[str, str]:
    """The answer under each heading that asks a question."""
    answers: dict[str, str] = {}
    for page in sorted(pages):
        for passage in split_passages(page.name, page.read_text()):
            question = re.sub(r"^[\d.]+\s", "", passage.heading.split(" > ")[-1])
            if question.endswith(("?", "？")):
                answers[question] = f"{answers.get(question, '')}{passage.text}\n\n"
    return answers


def shelve(answers: dict[str, str], folder: Path) -> dict[str, str]:
    """Write the answers as files, and return the file that each question should find."""
    folder.mkdir()
    files = {question: f"answer{number}.txt" for number, question in enumerate(answers)}
    for question, name in files.items():
        (folder / name).write_text(answers[question])
    return files


def pad(folder: Path, manual: Path, passages: int) -> None:
    """Add pages of the Python manual until the folder has enough passages."""
    for page in itertools.chain(
        *(sorted(manual.glob(f"{part}/*.html")) for part in ("library", "c-api", "whatsnew"))
    ):
        if passages >= PASSAGES:
            return
        shutil.copy(page, folder / f"{page.parent.name}-{page.name}")
        passages += len(split_passages(page.name, page.read_text()))


def report(title: str, library: Library, files: dict[str, str], unrelated: list[str]) -> None:
    found, costs = [], []
    for question in files:
        start = time.process_time()
        found.append([passage.source for passage in library.search(question, 5)])
        costs.append(1000 * (time.process_time() - start))
    first, five = (
        statistics.mean(name in sources[:limit] for name, sources in zip(files.values(), found, strict=True))
        for limit in (1, 5)
    )
    print(f"{title}: {len(files)} questions, {len(library):,} passages")
    print(
        f"  answer first {first:.0%}, in the first five {five:.0%}, "
        f"nothing found {found.count([]) / len(found):.0%}"
    )
    if unrelated:
        refused = statistics.mean(not library.search(question, 5) for question in unrelated)
        print(f"  nothing found for {refused:.0%} of {len(unrelated):,} unrelated requests")
    print(f"  CPU a query: mean {statistics.mean(costs):.1f} ms, most {max(costs):.1f} ms")


def timed(title: str, library: Library) -> None:
    start = time.process_time()
    embedded = library.refresh()
    print(f"{title}: {embedded:,} passages embedded, {time.process_time() - start:.1f} s of CPU")


@click.command(help=__doc__)
@click.option("--data", type=FOLDER, default="../shared/data", help="Holds clinc150/.")
@click.option(
    "--docs", type=FOLDER, default="/usr/share/doc", help="Where the Debian packages put their pages."
)
def main(data: Path, docs: Path) -> None:
    manual = docs / "python3.11/html"
    english = read_faq(list(manual.glob("faq/*.html")))
    chinese = read_faq(list(docs.glob("debian/FAQ/zh-cn/*.html")))
    if not english or not chinese:
        raise click.UsageError(f"{docs} lacks the FAQs. Install python3.11-doc and debian-faq-zh-cn.")
    unrelated = [
        text for text, _ in orjson.loads((data / "clinc150/data_full.json").read_bytes())["oos_test"]
    ]

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        odd = dict(list(shelve(chinese, scratch / "chinese").items())[1::2])
        library = Library(scratch / "chinese", scratch / "index")
        library.refresh()
        report("Debian FAQ in Chinese", library, odd, [])

        files = shelve(english, scratch / "english")
        library = Library(scratch / "english", scratch / "index")
        library.refresh()
        report("Python FAQ", library, files, unrelated)

        pad(scratch / "english", manual, len(library))
        timed("Adding the Python manual", library)
        report("Python FAQ within the manual", library, files, unrelated)
        timed("Starting again", Library(scratch / "english", scratch / "index"))
        (scratch / "english/answer0.txt").write_text("A new answer.")
        timed("After one file changed", library)


if __name__ == "__main__":
    main()
