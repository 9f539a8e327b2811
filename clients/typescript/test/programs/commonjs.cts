// `require` and `import` give the same classes, so `instanceof` holds in a program that uses both.

import sandtimer = require("sandtimer");

import("sandtimer").then(async (imported) => {
  const names = Object.keys(sandtimer) as (keyof typeof sandtimer)[];
  const topic = await new sandtimer.Client().createTopic("required");
  console.log(JSON.stringify([topic.name, names.filter((name) => imported[name] === sandtimer[name]).sort()]));
});
