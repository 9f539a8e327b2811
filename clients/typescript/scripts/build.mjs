// Writes the JavaScript in dist, and tsc then adds the types.
//
// Node.js loads dist/cjs for both `import` and `require`, so that a program never has two copies of a class such as
// `Snooze`. dist/esm is for bundlers alone, which find it by the "module" condition in package.json.

import { rmSync } from "node:fs";
import { build } from "esbuild";

const options = { entryPoints: ["src/**/*.ts"], platform: "node", target: "node20" };

rmSync("dist", { recursive: true, force: true });
await build({ ...options, format: "esm", outdir: "dist/esm" });
// `import()` becomes `require`, since some loaders of CommonJS, such as test runners, have no other.
await build({ ...options, format: "cjs", outdir: "dist/cjs", supported: { "dynamic-import": false } });
