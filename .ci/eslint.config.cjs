// TypeScript knows the browser's names, so it is the one that checks them.
module.exports = [require("@eslint/js").configs.recommended, { rules: { "no-undef": "off" } }];
