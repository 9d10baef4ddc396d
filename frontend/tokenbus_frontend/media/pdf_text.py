"""A program that writes the text of the PDF on its input, up to one byte more than its argument.

It is a process of its own because a small file can take any amount of time and memory, or crash the library.
"""

import resource
import sys

_MOST_SECONDS = 20
_MOST_MEMORY = 2**30


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (_MOST_SECONDS, _MOST_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    import pypdfium2

    room = int(sys.argv[1])
    for number, page in enumerate(pypdfium2.PdfDocument(sys.stdin.buffer.read()), start=1):
        if text := "\n".join(page.get_textpage().get_text_bounded().splitlines()).strip():
            room -= sys.stdout.buffer.write(f"[Page {number}]\n{text}\n".encode(errors="replace")[: room + 1])
        page.close()
        if room < 0:
            return


if __name__ == "__main__":
    main()
