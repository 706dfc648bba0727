import js from "@eslint/js";

// A page's scripts share one scope, so names that cross files are left to the type checker.
export default [
  js.configs.recommended,
  {
    files: ["*/*.js"],
    languageOptions: { sourceType: "script" },
    rules: {
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }))],
    },
  },
];
