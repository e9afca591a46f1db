"""Step 3: undoes what copying did to code, and adds the imports and calls that were left out."""
