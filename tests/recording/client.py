"""Plain HTTP calls to whichever address a variable names."""

import json
import os
from http.client import HTTPConnection
from urllib.parse import urlsplit


def opened(body, path="/chat/completions", variable="OPENAI_BASE_URL", headers=None, target=None):
    url = urlsplit(os.environ[variable])
    connection = HTTPConnection(url.netloc, timeout=30)
    connection.request("POST", target or url.path + path, json.dumps(body), headers or {})
    return connection, connection.getresponse()


def post(*arguments, **options):
    connection, response = opened(*arguments, **options)
    answer = response.status, response.read().decode()
    connection.close()
    return answer


def chat(*texts, **more):
    return {"model": "mock", "messages": [{"role": "user", "content": each} for each in texts], **more}
