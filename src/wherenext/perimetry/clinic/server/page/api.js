// A server that needs a token is opened as /#token=..., as browsers send that part of an address to nobody.
const token = () => decodeURIComponent(location.hash.match(/^#token=(.+)/)?.[1] ?? "");

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Throws a TypeError if the server can't be reached, and an Error if it refuses. */
export async function request(path, body) {
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(token() && { Authorization: `Bearer ${token()}` }) },
    body: body && JSON.stringify(body),
  });
  if (response.status === 401) throw new Error("This server needs its token: add #token=... to the address.");
  if (!response.ok) throw new Error(`The server refused: ${(await response.json()).error}.`);
  return response;
}

export const json = async (path, body) => (await request(path, body)).json();

/** An event handler that shows what goes wrong. */
export const reporting = (action) => async (event) => {
  const notice = document.getElementById("error");
  notice.hidden = true;
  try {
    await action(event);
  } catch (error) {
    notice.textContent = error instanceof TypeError ? "The server can't be reached." : error.message;
    notice.hidden = false;
    notice.scrollIntoView();
  }
};
