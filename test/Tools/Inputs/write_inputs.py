"""Writes the files that input.test reads: write_inputs.py SAMPLE FOLDER."""

import sys
from pathlib import Path

sample = Path(sys.argv[1]).read_text()
folder = Path(sys.argv[2])
folder.mkdir()

for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"):
    (folder / f"{encoding}.mlir").write_text(sample, encoding)

many = 100_000
texts = {
    "crlf": sample.replace("\n", "\r\n"),
    "at-limit": "module {\n" * 256 + "}" * 256,
    "past-limit": "module {\n" * 257 + "}" * 257,
    "deep-array": "#a = " + "[" * many + "]" * many,
    # The arrows must not be taken for closing brackets.
    "deep-function": "!t = " + "tuple<()->(" * many,
    "deep-aliases": "!t0 = i1\n" + "".join(f"!t{i + 1} = tuple<!t{i}>\n" for i in range(many)),
    "deep-negation": "#m = affine_map<(i) -> (" + "-" * many + "i)>",
    "not-nested": f"// {'(' * many}\n"
    + f'#text = "\\"{"[" * many}"\n'
    + f"#set = affine_set<(i) : ({', '.join(['i <= 0, i >= 0'] * 300)})>\n",
}
for name, text in texts.items():
    (folder / f"{name}.mlir").write_bytes(text.encode())

(folder / "truncated.mlirbc").write_bytes(b"ML\xefR\x0d")
