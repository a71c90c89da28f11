// The pieces that every view is built from.

import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Answer } from "../data/feed";
import { download } from "../data/request";
import { Icon, type Tone } from "./status";

interface Holds {
  children?: ComponentChildren;
}

export function Panel(props: Holds & { title: string; aside?: ComponentChildren; class?: string }) {
  return (
    <section class={`panel ${props.class ?? ""}`} aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        {props.aside}
      </header>
      {props.children}
    </section>
  );
}

export function Stat({ label, value, children }: Holds & { label: string; value: ComponentChildren }) {
  return (
    <div class="stat">
      <dt>{label}</dt>
      <dd class="value">{value}</dd>
      <dd class="hint">{children}</dd>
    </div>
  );
}

/** A note of several lines is a compiler's or a tool's, whose columns must line up. */
export function Remark({ tone, text }: { tone: Tone; text: string }) {
  return (
    <p class={text.includes("\n") ? "remark printed" : "remark"} data-tone={tone}>
      {text}
    </p>
  );
}

export function Empty({ title, children }: Holds & { title: string }) {
  return (
    <div class="empty">
      <h1>{title}</h1>
      {children}
    </div>
  );
}

/** Stands in for an answer that has not come, or never will. */
export function Absent({ answer }: { answer: Answer<unknown> }) {
  if (!answer.error) return <div class="loading" role="status" aria-label="Loading" />;
  const { message } = answer.error;
  return <p class="quiet pad">{`${message.charAt(0).toUpperCase()}${message.slice(1)}.`}</p>;
}

/** Shows `text`, or `children` in its place, and copies `text`. */
export function Copy({ text, what, children }: Holds & { text: string; what: string }) {
  const [copied, setCopied] = useState(false);
  const shown = useRef<HTMLElement>(null);
  useEffect(() => {
    const timer = setTimeout(() => setCopied(false), 1500);
    return () => clearTimeout(timer);
  }, [copied]);
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(true);
    } catch {
      // Plain HTTP off loopback has no clipboard, so the text is selected for the user to copy.
      if (shown.current) getSelection()?.selectAllChildren(shown.current);
    }
  };
  return (
    <span class="copy">
      <code ref={shown}>{children ?? text}</code>
      <button
        class="ghost"
        title={`Copy ${what}`}
        aria-label={copied ? "Copied" : `Copy ${what}`}
        onClick={() => void copy()}
      >
        <Icon shape={copied ? "tick" : "copy"} />
      </button>
    </span>
  );
}

export function Download({ path, name, children }: Holds & { path: string; name: string }) {
  const [state, setState] = useState<"ready" | "busy" | "failed">("ready");
  const start = () => {
    setState("busy");
    download(path, name).then(
      () => setState("ready"),
      () => setState("failed"),
    );
  };
  return (
    <button disabled={state === "busy"} onClick={start}>
      <Icon shape={state === "busy" ? "spinner" : "download"} />
      {state === "failed" ? "Download failed: try again" : children}
    </button>
  );
}

/** An element's inner size, and the ref to put on it. */
export function useSize() {
  const ref = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  const [height, setHeight] = useState(0);
  useLayoutEffect(() => {
    const element = ref.current;
    if (!element) return;
    const measure = () => {
      setWidth(element.clientWidth);
      setHeight(element.clientHeight);
    };
    measure();
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  return { ref, width, height };
}

export function useTitle(title: string): void {
  useLayoutEffect(() => {
    document.title = `${title} · Crucible`;
  }, [title]);
}
