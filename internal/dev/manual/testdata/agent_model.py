"""A scripted model on port 8000. It calls each tool on offer once, in order, and then answers."""
import http.server
import json
import time
import uuid


class Model(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        messages, tools = request["messages"], [tool["function"]["name"] for tool in request["tools"]]
        task, called = messages[1]["content"], sum(message["role"] == "tool" for message in messages)
        if called < len(tools):
            text, finish = "I need to know more before I can answer that.", "tool_calls"
            function = {"name": tools[called], "arguments": json.dumps({"task": f"Find the code for this: {task}"})}
            last = {"tool_calls": [{"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}]}
        else:
            text, finish, last = f"Done: {task}", "stop", {}

        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        time.sleep(0.1)
        for word in text.split():
            self.event(choices=[{"index": 0, "delta": {"content": word + " "}}])
            time.sleep(0.02)
        self.event(choices=[{"index": 0, "delta": last, "finish_reason": finish}])
        prompt_tokens = sum(len(message["content"].split()) for message in messages)
        self.event(choices=[], usage={"prompt_tokens": prompt_tokens, "completion_tokens": len(text.split())})
        self.wfile.write(b"data: [DONE]\n\n")

    def event(self, **fields):
        self.wfile.write(f"data: {json.dumps(fields)}\n\n".encode())


http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Model).serve_forever()
