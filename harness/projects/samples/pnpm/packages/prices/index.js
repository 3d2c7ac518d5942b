const { percent } = require("@acme/rates");
const tax = require("tax");

exports.total = (net) => net + tax.on(net, percent);
