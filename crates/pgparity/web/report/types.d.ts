// The data that `report::html` puts into the page.

type Status = "identical" | "skipped" | "different" | "missing" | "unknown";

interface Data {
  nodes: string[];
  objects: Listed[];
  sections: Record<string, Section>;
  repair: string[] | null;
}

interface Listed {
  kind: string;
  name: string;
  status: Status;
  notes?: string[];
  help?: string;
  rows?: { checked: number; differing: number; limit_reached: boolean; diff_file: string | null };
  behind?: { node: string; setval: string }[];
  differences?: Difference[];
}

interface Difference {
  part: string;
  name: string;
  definitions: Record<string, string | null>;
}

interface Section {
  columns: string[];
  key: string[];
  total: number;
  rows: Row[];
  changed: number[];
  missing: number[];
  by_key: Histogram | null;
  by_time: Histogram | null;
}

interface Row {
  key: (string | null)[];
  copies: number[];
  preview: string | null;
  cells: [number, (string | null)[]][];
  times: (string | null)[];
}

interface Histogram {
  from: string;
  to: string;
  bins: [number, string][];
  unplaced: number;
}

/** What goes inside an element. A string is always text, never markup. */
type Child = Node | string | null | undefined | false;

type Action = { type: "keep"; node: string } | { type: "delete" } | { type: "skip" };
