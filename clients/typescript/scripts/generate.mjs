// Writes src/generated from the server's own code, before each build and lint, so that the two cannot drift apart.
// It needs the Python package: run `make install` first, or name another interpreter in PYTHON.

import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import openapiTypescript, { astToString } from "openapi-typescript";

const DESCRIBE = `
import json
from sandtimer import limits
from sandtimer.api.openapi import document
from sandtimer.api.route import PATH_FIELDS
from sandtimer.api.routes import ROUTES

constants = {name: value for name, value in vars(limits).items() if name.isupper()}
constants["PATH_PATTERNS"] = {name: field.schema["pattern"] for name, field in PATH_FIELDS.items()}
print(json.dumps([document(ROUTES), constants]))
`;
const HEADING = "// Written by scripts/generate.mjs. Do not edit.\n\n";

const python = process.env.PYTHON ?? "../../.venv/bin/python";
const [document, constants] = JSON.parse(execFileSync(python, ["-c", DESCRIBE], { encoding: "utf8" }));
const limits = Object.entries(constants).map(([name, value]) => `export const ${name} = ${JSON.stringify(value)};\n`);

mkdirSync("src/generated", { recursive: true });
writeFileSync("src/generated/openapi.ts", HEADING + astToString(await openapiTypescript(document)));
writeFileSync("src/generated/limits.ts", HEADING + limits.join(""));
