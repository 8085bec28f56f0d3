"""Programs for the page, and a reader of its data."""

import base64
import gzip
import html
import json
import re

import numpy as np

import mlc

MARKUP = "</script><img src=x onerror=\"document.title='broken'\"> <!-- $js &amp;"


def smooth(x):
    scaled = np.exp(x) * 2  # </script><b>not bold</b>
    return np.sqrt(scaled[1:] + scaled[:-1]).sum()


def traced():
    return mlc.jit(smooth).trace(np.ones(999, "float32"))


def with_markup_in_names():
    with mlc.Builder() as builder:
        return builder.finish(**{MARKUP: builder.input(MARKUP + "!", (9,), "float32") + 1})


def page_of(module):
    return html.unescape(re.search(r'srcdoc="(.*)"', module._repr_html_(), re.DOTALL)[1])


def data_of(page):
    """With each stage's rows unpacked, and the stages by name. Of a pass that runs twice, that is the last."""
    data = json.loads(re.search(r'id="data">(.*?)</script>', page, re.DOTALL)[1])
    for stage in data["stages"]:
        stage["rows"] = json.loads(gzip.decompress(base64.b64decode(data["listings"][stage["listing"]])))
    return data | {"by_name": {stage["name"]: stage for stage in data["stages"]}}
