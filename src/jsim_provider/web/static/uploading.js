// The files that are chosen in a form that submits a job.
const SIGNS_OF_A_PROGRAM = ["#!", "\x7fELF"];

// By the name that each has in the sandbox. A folder keeps its own name, and its layout.
export function chosenFiles(form) {
  const files = [...form.querySelectorAll("[name=inputs]")].flatMap((picker) => [...picker.files]);
  return new Map(files.map((file) => [file.webkitRelativePath || file.name, file]));
}

// A browser does not tell a file's mode.
export async function looksExecutable(file) {
  const head = await file.slice(0, 4).text();
  return file.name.endsWith(".sh") || SIGNS_OF_A_PROGRAM.some((sign) => head.startsWith(sign));
}
