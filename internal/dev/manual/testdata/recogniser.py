"""Serves pocketsphinx on port 8000, at OpenAI's route for transcriptions: recogniser.py [ITS FLAG]..."""
import email
import http.server
import json
import os
import subprocess
import sys
import wave
from io import BytesIO


class Recogniser(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer({"data": [{"id": "en-us"}]})

    def do_POST(self):
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        form = email.message_from_bytes(head + self.rfile.read(int(self.headers["Content-Length"])))
        clip = wave.open(BytesIO(next(part for part in form.walk() if part.get_filename()).get_payload(decode=True)))
        command = ["pocketsphinx_continuous", "-infile", "/dev/stdin", "-logfn", os.devnull, *sys.argv[1:]]
        heard = subprocess.run(command, input=clip.readframes(clip.getnframes()), capture_output=True, check=True)
        self.answer({"text": heard.stdout.decode().strip()})

    def answer(self, value):
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Recogniser).serve_forever()
