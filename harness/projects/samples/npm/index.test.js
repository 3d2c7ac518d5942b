const assert = require("node:assert");
const test = require("node:test");
const { total } = require("./index");

test("the total includes tax", () => assert.equal(total(100), 120));
