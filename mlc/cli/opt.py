"""mlc-opt: reads a program, runs passes on it, and prints it."""

import argparse
import dataclasses
import io
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline
from xdsl.syntax_printer import SyntaxPrinter
from xdsl.utils.arg_spec import parse_spec
from xdsl.utils.exceptions import ArgSpecParseError
from xdsl.xdsl_opt_main import xDSLOptMain

from mlc import files, formats, progress
from mlc.base import disk, target
from mlc.base.errors import ArgumentError, Error, IRError
from mlc.base.target import CPUS, GPU_ARCHS
from mlc.base.version import __version__
from mlc.cli.command import Command, Options, folder_of, show, suggestion
from mlc.compiler import emit, explain, gpu_passes
from mlc.dialects import text, upstream
from mlc.dialects.parser import IRSyntaxError
from mlc.dialects.printer import ModulePrinter
from mlc.dialects.verify import verify
from mlc.exporter.export import export
from mlc.lowering.pipelines import summary
from mlc.modules.module import Module
from mlc.passes import PASSES, PIPELINES
from mlc.report import report
from mlc.report.sources import Sources
from mlc.upstream import ConvertUpstream, convert

TARGETS = ("mlir", "llvm", "asm", "obj", "ptx")
_BINARY_SUFFIXES = ("mlc", "tflite", "circle")
_PASS = re.compile(r"(?:\{[^}]*\}|[^,])+")  # with its options, which may hold commas
_SEPARATOR = re.compile(r"^[ \t]*// -----.*", re.MULTILINE)


class _ColorPrinter(ModulePrinter, SyntaxPrinter):
    pass


class Opt(Command, xDSLOptMain):
    """xDSL's driver, with mlc's dialects, passes, reader and diagnostics in place of its own."""

    NAME = "mlc-opt"
    version_format: ClassVar[str] = f"mlc-opt {__version__} (xDSL {{xdsl_version}})"

    def __init__(self) -> None:  # xDSL's would read the command line, and load every dialect that is installed
        self.available_frontends = {}
        self.available_passes = {}
        self.available_targets = {}
        self.ctx = text.context()
        self.pass_started = 0.0

    def execute(self, arguments: Sequence[str] | None) -> None:
        options = Options(self.NAME, "Read a program, run passes on it, and print it.")
        self.register_all_arguments(options)
        self.args = options.read(arguments)
        if self.args.list_passes:
            show(_list_passes())
            return
        self.ctx.allow_unregistered = self.args.allow_unregistered_dialect
        self.setup_pipeline()
        with target.lowering_for(target.cpu(self.args.cpu)):
            self.run()

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        arg_parser.conflict_handler = arg_parser._optionals.conflict_handler = "resolve"
        add = arg_parser.add_argument
        add("-f", "--frontend", metavar="FORMAT", help="the input's format, if its content should not decide")
        add("-t", "--target", default="mlir", help=f"what to write: {', '.join(TARGETS)}")
        add("--arch", help=f"the GPU that -t ptx is for: {', '.join(GPU_ARCHS)}; by default, the first")
        add("--cpu", default="host", help=f"the CPU to lower for: {', '.join(CPUS)}; by default, the first")
        add("-p", "--passes", action="append", default=[], help="passes and pipelines, separated by commas")
        add("--list-passes", action="store_true", help="list the passes and pipelines, and exit")
        add("--explain", action="store_true", help="say which loops get lanes or threads, and why the others do not")
        add("--html", metavar="PAGE", help="write a web page that shows the program after every pass")
        add("--disable-verify", action="store_true", help="do not verify the input, nor between passes")
        add("--shrink", action="store_true", help=argparse.SUPPRESS)

    def setup_pipeline(self) -> None:
        if self.args.shrink:
            raise ArgumentError("--shrink is not supported")
        specs = [spec.strip() for listed in self.args.passes for spec in _PASS.findall(listed) if spec.strip()]
        self.pipeline = PassPipeline(tuple(step for spec in specs for step in _expand(spec)), self.between_passes)

    def between_passes(self, previous: ModulePass | None, module: ModuleOp, following: ModulePass | None) -> None:
        """Time, print and verify the module after a pass, as the options ask."""
        if previous is not None:
            if self.args.time_passes:
                show(f"Pass {previous.name} took {time.perf_counter() - self.pass_started:.6f} seconds\n")
            if following is not None and self.args.print_between_passes:
                show(f"IR after {previous.name}:\n{self.format(module, resources=False)}\n")
            if not self.args.disable_verify:
                try:
                    verify(module)
                except IRError as error:
                    raise IRError(f"after {previous.name}: {error.message}", error.place, error.hint) from None
        self.pass_started = time.perf_counter()

    def run(self) -> None:
        """Check that the options go together, and write the kind of output that they ask for."""
        path = self.args.output_file
        if self.args.target not in TARGETS:
            raise ArgumentError(f"unknown target '{self.args.target}': choose from {', '.join(TARGETS)}")
        if self.args.arch is not None and self.args.target != "ptx":
            raise ArgumentError("--arch names a GPU, so goes with -t ptx")
        if self.args.cpu != "host" and self.args.target == "ptx":
            raise ArgumentError("--cpu does not go with -t ptx", hint="Name the GPU with --arch.")
        is_binary = disk.suffix(path or "") in _BINARY_SUFFIXES
        if self.args.explain and (self.args.target != "mlir" or is_binary):
            raise ArgumentError("--explain writes a report, so goes with neither -t nor a model file")
        if self.args.html is not None:
            self.write_page(self.args.html)
        elif self.args.target == "obj":
            self.write_object(path)
        elif path is not None and is_binary:
            self.write_model(path)
        elif path in (None, "-"):
            for output in self.outputs():
                show(output)
        else:
            outputs = list(self.outputs())
            with disk.replacing(path) as stream:
                stream.writelines(output.encode() for output in outputs)

    def write_page(self, path: str) -> None:
        """Write a web page with the program after every pass: those given, and those that the target needs.

        If no passes are given, the program is lowered to LLVM.
        """
        if self.args.output_file or self.args.explain or self.args.split_input_file or self.args.arch:
            raise ArgumentError(
                "--html writes only the page, so takes none of -o, --arch, --explain and --split-input-file"
            )
        if disk.suffix(path) not in ("html", "htm"):
            raise ArgumentError(f"--html takes the name of the page, which must end in .html, and not '{path}'")
        ((source, name, _),) = self.chunks()
        module = self.parse(source, name, 1)
        passes = list(self.pipeline.passes)
        if self.args.target == "ptx":
            passes += gpu_passes()
        elif self.args.target != "mlir" or not passes:
            passes += PIPELINES["lower-to-llvm"].passes
        if upstream.needs_converting(module) and not isinstance(passes[0], ConvertUpstream):
            passes.insert(0, ConvertUpstream())
        texts = {name: source} if isinstance(source, str) else {}
        sources = Sources(texts, reads_python=True, folders=[Path.cwd(), folder_of(name) or Path.cwd()])
        page = report(module, passes, sources, title=Path(name).name)
        with disk.replacing(path) as stream:
            stream.write(page.encode())

    def write_model(self, path: str) -> None:
        if self.args.target != "mlir" or self.args.split_input_file:
            raise ArgumentError(f"{path} holds one module, so goes with neither -t nor --split-input-file")
        ((source, name, _),) = self.chunks()
        Module(self.transform(source, name, 1)).save(path)

    def write_object(self, path: str | None) -> None:
        if path is None or disk.suffix(path) not in ("o", "so"):
            raise ArgumentError("-t obj writes two files, so needs a name that ends in .o or .so, as in -o model.o")
        if self.args.split_input_file:
            raise ArgumentError("an object file holds one module, so -t obj does not go with --split-input-file")
        ((source, name, _),) = self.chunks()
        export(Module(self.transform(source, name, 1)), path, cpu=self.args.cpu)

    def outputs(self) -> Iterator[str]:
        """The text for each chunk of the input. An error that the options expect is printed and passed over."""
        for position, chunk in enumerate(self.chunks()):
            if position:
                yield "// -----\n"
            try:
                yield self.output_resulting_program(self.transform(*chunk))
            except Error as error:
                is_syntax = isinstance(error, IRSyntaxError)
                is_expected = self.args.parsing_diagnostics if is_syntax else self.args.verify_diagnostics
                if not is_expected:
                    raise
                show(self.describe(error) + "\n")

    def chunks(self) -> Iterator[tuple[str | bytes, str, int]]:
        """Each piece of text, or another format's bytes, with the name of its file and its first line's number."""
        data, name = self.read(self.args.input_file)
        if formats.recognise(data, name, self.args.frontend) != "mlir":
            yield data, name, 1
            return
        source = disk.text(data, name)
        line = 1
        for piece in _SEPARATOR.split(source) if self.args.split_input_file else [source]:
            yield piece, name, line
            line += piece.count("\n")

    def parse(self, source: str | bytes, name: str, line: int) -> ModuleOp:
        if isinstance(source, bytes):
            return files.read(source, name, format=self.args.frontend, folder=folder_of(name), trusted=True).ir
        check = not self.args.disable_verify
        implicit = not self.args.no_implicit_module
        return text.parse(source, name, first_line=line, ctx=self.ctx, check=check, implicit_module=implicit)

    def transform(self, source: str | bytes, name: str, line: int) -> ModuleOp:
        """Parse a chunk of the input, and run the passes on it."""
        module = self.parse(source, name, line)
        if self.pipeline.passes:
            text.require_data(module)
        if not self.keeps_upstream_ops():
            convert(module)
        # The progress line would run into what is printed between the passes.
        prints = self.args.time_passes or self.args.print_between_passes
        with nullcontext() if prints else progress.shown("running passes"):
            self.apply_passes(module)
        return module

    def keeps_upstream_ops(self) -> bool:
        """Whether the input's upstream ops stay unconverted.

        They do if the module is only printed again, or the first pass is `convert-upstream`. All else needs mlc's own
        ops.
        """
        if self.pipeline.passes:
            return isinstance(self.pipeline.passes[0], ConvertUpstream)
        is_text = self.args.target == "mlir" and disk.suffix(self.args.output_file or "") not in _BINARY_SUFFIXES
        return is_text and not self.args.explain

    def output_resulting_program(self, prog: ModuleOp) -> str:
        if self.args.explain:
            return explain(Module(prog)) + "\n"
        if self.args.target == "mlir":
            return self.format(prog, resources=True)
        return emit(Module(prog), self.args.target, arch=self.args.arch)

    def format(self, module: ModuleOp, resources: bool) -> str:
        return text.to_text(
            module,
            locations=self.args.print_debuginfo,
            resources=resources,
            printer=_ColorPrinter if self.args.syntax_highlight else ModulePrinter,
            print_generic_format=self.args.print_op_generic,
            print_properties_as_attributes=self.args.print_no_properties,
        )


def _expand(spec: str) -> Sequence[ModulePass]:
    """The passes that an item of `-p` names: those of a pipeline, or one pass with its options."""
    if spec in PIPELINES:
        return PIPELINES[spec].passes
    name = spec.partition("{")[0]
    if name not in PASSES:
        hint = suggestion(name, [*PASSES, *PIPELINES]) or "See mlc-opt --list-passes."
        raise ArgumentError(f"unknown pass '{name}'", hint=hint)
    try:
        return [PASSES[name].from_spec(parse_spec(spec))]
    except (ValueError, ArgSpecParseError):
        options = ", ".join(f"{field.name}={field.default}".lower() for field in dataclasses.fields(PASSES[name]))
        hint = f"Its options, with their defaults, are {name}{{{options}}}." if options else "It has none."
        raise ArgumentError(f"'{spec}' does not give valid options to {name}", hint=hint) from None


def _list_passes() -> str:
    sections = {
        "Passes": {name: summary(step) for name, step in PASSES.items()},
        "Pipelines": {name: pipeline.description for name, pipeline in PIPELINES.items()},
    }
    width = max(map(len, [*PASSES, *PIPELINES]))
    listing = io.StringIO()
    for title, rows in sections.items():
        listing.write(f"{title}:\n")
        listing.writelines(f"  {name:{width}}  {description}\n" for name, description in rows.items())
    return listing.getvalue()


def main(arguments: Sequence[str] | None = None) -> int:
    return Opt().main(arguments)
