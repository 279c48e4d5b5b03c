import shlex
from pathlib import Path

import click

from headwaiter import examples
from headwaiter.cli.screen import plain
from headwaiter.errors import BadInput

_ONLY_FOR_THE_DEMO = ("tour.py", "__init__.py")


@click.command("init", epilog=f"The examples: {', '.join(examples.names())}.")
@click.argument("example", default="shop")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
def command(example: str, folder: Path | None) -> None:
    """Copy an example into a folder, by default one of its own name. No file is overwritten.

    \b
    Example:
      headwaiter init shop my-team
    """
    tour = examples.tour_of(example)
    folder = folder or Path(example)
    files = {folder / name: content for name, content in _files(example).items()}
    try:
        if taken := [path for path in files if path.exists()]:
            raise BadInput(f"{taken[0]} already exists, so nothing was copied. Name another folder.")
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise BadInput(f"{folder} cannot be written: {error.strerror}. Name another folder.") from None
    first = tour.command or ["chat", "team.py"]
    click.echo(plain(f"Copied {example} to {folder}/, where README.md describes each file. Next:\n"))
    if not folder.samefile("."):
        click.echo(plain(f"  cd {shlex.quote(str(folder))}"))
    if tour.needs_model:
        click.echo("  export HEADWAITER_MODEL=gpt-5-mini OPENAI_API_KEY=...")
    click.echo(f"  headwaiter {shlex.join(first)}")


def _files(example: str) -> dict[Path, bytes]:
    """In the copy, the example's modules are neighbours of a script, and no longer part of a package."""
    home, package = examples.FOLDER / example, f"headwaiter.examples.{example}".encode()
    files = {}
    for path in sorted(home.rglob("*")):
        name = path.relative_to(home)
        if (
            path.is_file()
            and path.name not in _ONLY_FOR_THE_DEMO
            and not name.parts[0].startswith((".", "__"))
        ):
            files[name] = (
                path.read_bytes().replace(b"from %s import" % package, b"import").replace(package + b".", b"")
            )
    return files
