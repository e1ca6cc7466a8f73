"""Answers, with the reference libraries, the question that a test writes to stdin."""

import json
import sys


def tokenize(question):
    from tokenizers import Tokenizer

    answers = []
    for path in question["files"]:
        t = Tokenizer.from_file(path)
        answers.append({
            "ids": [t.encode(text, add_special_tokens=False).ids for text in question["texts"]],
            "prompt": t.encode(question["texts"][0]).ids,
            "decoded": [t.decode(ids, skip_special_tokens=False) for ids in question["ids"]],
            "size": t.get_vocab_size(),
        })
    return answers


def render(question):
    """Sets jinja2 up as transformers does. A refused conversation gives null."""
    import jinja2
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def refuse(message):
        raise jinja2.TemplateError(message)

    env = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    env.filters["tojson"] = lambda value, indent=None: json.dumps(value, ensure_ascii=False, indent=indent)
    env.globals["raise_exception"] = refuse
    with open(question["config"], encoding="utf-8") as file:
        config = json.load(file)
    given = {"add_generation_prompt": True, "tools": None, "documents": None}
    for key, value in config.items():
        if key.endswith("_token") and isinstance(value, (str, dict)):
            given[key] = value["content"] if isinstance(value, dict) else value
    template = env.from_string(config["chat_template"])
    prompts = []
    for variables in question["cases"]:
        try:
            prompts.append(template.render({**given, **variables}))
        except (jinja2.TemplateError, TypeError):
            prompts.append(None)
    return prompts


json.dump({"tokenize": tokenize, "render": render}[sys.argv[1]](json.load(sys.stdin.buffer)), sys.stdout)
