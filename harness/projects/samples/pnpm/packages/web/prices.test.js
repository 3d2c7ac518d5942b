const assert = require("node:assert");
const test = require("node:test");
const { total } = require("prices");

test("the total includes tax", () => assert.equal(total(100), 120));
