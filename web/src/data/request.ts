// Calls to the API.

import { token } from "./token";

export class Refused extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export async function request(path: string, signal?: AbortSignal): Promise<Response> {
  const response = await fetch(`/api${path}`, { headers: { Authorization: `Bearer ${token.value}` }, signal });
  if (response.ok) return response;
  const body = (await response.json().catch(() => ({}))) as { error?: string };
  throw new Refused(response.status, body.error ?? response.statusText);
}

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** How many feeds are behind, so that a server that is stopping can be told when the page has all it needs. */
export const unsettled = { count: 0 };

export async function download(path: string, name: string): Promise<void> {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await request(path)).blob());
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
